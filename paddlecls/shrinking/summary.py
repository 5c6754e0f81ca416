"""What shrinking lost and gained, in sentences for the terminal and the report."""

from typing import Any

from paddlecls.console import count
from paddlecls.evaluation.paired import LEVEL

INT8_FOLDER = "int8"


def describe(figures: dict[str, Any]) -> list[str]:
    """Put the "shrink" part of metrics.json into words."""
    large, small = figures["teacher_accuracy"], figures["accuracy"]
    change = "No accuracy was lost"
    if large != small:
        chance = "more than chance" if figures["p_value"] <= LEVEL else "which could be chance"
        verb = "Lost" if small < large else "Gained"
        change = f"{verb} {100 * abs(large - small):.1f} points of accuracy, {chance}"
    refitted = ", fitted again without them," * figures["teacher_refitted"]
    return [
        f"{change}: on {count(figures['count'], 'picture')} that taught neither, "
        f"{figures['teacher']}{refitted} gets {large:.1%} and this model {small:.1%}.",
        f"A picture takes {figures['ms']:.1f} ms against {figures['teacher_ms']:.1f}: "
        f"{figures['teacher_ms'] / figures['ms']:.1f} times as quick. The file is "
        f"{figures['megabytes']:.1f} MB against {figures['teacher_megabytes']:.1f}.",
        _int8(figures["int8"]),
    ]


def _int8(figures: dict[str, Any]) -> str:
    if not figures["kept"]:
        return f"No int8 file was kept. {figures['reason']}"
    return (
        f"{INT8_FOLDER}/model.onnx is {figures['megabytes']:.1f} MB, and gets "
        f"{figures['accuracy']:.1%} against {figures['float_accuracy']:.1%} in float. In ONNX "
        f"Runtime it takes {figures['ms']:.1f} ms against {figures['float_ms']:.1f}: "
        f"{figures['float_ms'] / figures['ms']:.2f} times as quick."
    )
