"""Decoding uploads on threads, with a lane apart for very large pictures."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from PIL import Image

from paddlecls import limits
from paddlecls.data.decoding import Picture, open_file
from paddlecls.errors import PictureError
from paddlecls.parallel import cores

Result = TypeVar("Result")


class BusyError(Exception):
    """Too much is waiting."""


class Lanes:
    """Very large pictures take turns on one thread, so that others never wait behind them."""

    def __init__(self, decode_side: int) -> None:
        self._side = decode_side
        self.width = max(2, cores())
        self._ordinary = ThreadPoolExecutor(self.width, "decode")
        self._large = ThreadPoolExecutor(1, "decode-large")
        self._large_waiting = 0  # only the event loop touches it

    async def decode(self, decoder: Callable[[Picture], Result], picture: Picture) -> Result:
        """Return `decoder(picture)`."""
        run = asyncio.get_running_loop().run_in_executor
        if not await run(self._ordinary, _is_large, picture, self._side):
            return await run(self._ordinary, decoder, picture)
        if self._large_waiting >= limits.WAITING_LARGE_PICTURES:  # or they would fill every place
            raise BusyError
        self._large_waiting += 1
        try:
            return await run(self._large, _leaving_nothing, decoder, picture)
        finally:
            self._large_waiting -= 1


def _leaving_nothing(decoder: Callable[[Picture], Result], picture: Picture) -> Result:
    """An error's traceback would hold a broken picture's pixels while the next is decoded."""
    try:
        return decoder(picture)
    except PictureError as error:
        name, reason = error.name, error.reason
    raise PictureError(name, reason)


def _is_large(picture: Picture, side: int) -> bool:
    """Judge by the header alone."""
    try:
        image = open_file(picture.read())  # type: ignore[arg-type]
        whole = image.width * image.height
        image.draft(None, (2 * side, 2 * side))
    except Exception as error:  # the decoder will say what is wrong with it
        return isinstance(error, Image.DecompressionBombError)
    # A JPEG is decoded smaller, but all of it is still read.
    return max(image.width * image.height, whole // 4) > limits.LARGE_PIXELS
