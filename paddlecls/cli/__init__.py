"""The `paddlecls` command."""

import os
import sys
from collections.abc import Sequence

from paddlecls.cli.arguments import parse
from paddlecls.cli.streams import set_encodings
from paddlecls.console import notice
from paddlecls.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Bad input gets one line, never a traceback."""
    set_encodings()
    arguments = sys.argv[1:] if arguments is None else arguments
    is_training = list(arguments[:1]) == ["train"]
    try:
        options = parse(arguments)
        if is_training:  # refuse a faulty recipe before anything heavy is imported
            from paddlecls.config import load_recipe

            if options.config or not options.resume:
                load_recipe(options.config, options.overrides)
        from paddlecls.cli import commands

        status: int = getattr(commands, f"run_{options.command}")(options) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except KeyboardInterrupt:
        resuming = " A training run goes on from its last checkpoint if you add --resume."
        notice("Stopped." + resuming * is_training)
        return 130
    except InputError as error:
        notice(f"paddlecls: {error}")
    except OSError as error:
        notice(
            f"paddlecls: {error.filename or 'a file'}: {error.strerror or error}. "
            "Check the path, its permissions and the free disk space."
        )
    except MemoryError:
        notice("paddlecls: out of memory. Lower train.batch_size or data.size.")
    return 1
