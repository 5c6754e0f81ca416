"""`paddlecls label`: the labelling page."""

import threading
import webbrowser
from argparse import Namespace

from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

from paddlecls.console import count, notice, warn
from paddlecls.deploy import local
from paddlecls.labelling.labeller import Labeller
from paddlecls.labelling.server import create_app


def label(options: Namespace) -> None:
    """Serve the page until interrupted."""
    with (
        threadpool_limits(1),  # the fits are small, and the cores are busy with the photos
        local.listen("127.0.0.1", options.port or 0) as listener,
        Labeller(
            options.photos, options.classes, options.labels, model=options.model, wait=False
        ) as labeller,
    ):
        app, address, store = create_app(labeller), local.address(listener), labeller.store
        notice(f"Labelling {count(len(labeller.photos), 'photo')} at {address} until Ctrl-C.")
        notice(f"Each answer is saved at once, in {store.path}.")
        if not options.no_browser:  # a browser in the terminal would not return
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        try:
            local.run(app, listener)
        finally:
            if app.state.training:
                app.state.training.stop()
        if store.is_behind:
            labeller.save()
        if store.is_behind:
            warn(f"{store.problem} Then run this command again, to write the answers that wait.")
        elif labeller.labels:
            several = " -o data.multi_label=true" * store.several
            notice(f'To train on the labels: paddlecls train "{store.path}"{several}')
