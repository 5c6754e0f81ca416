"""The largest input that is accepted. docs/limits.md states the same."""

PIXELS = 200_000_000
FILE_BYTES = 1 << 30
ARCHIVE_BYTES = 200 * 10**9
# Pictures hardly compress, except blank bitmaps: a large archive far above this ratio is a bomb.
ARCHIVE_RATIO = 200
FILES = 20_000_000
CLASSES = 10_000
RECIPE_BYTES = 1 << 20

UPLOAD_BYTES = 64 << 20
UPLOAD_FILES = 256
UPLOAD_SECONDS = 120
WAITING_REQUESTS = 128
WAITING_BYTES = 512 << 20
# The server decodes pictures of more pixels than this one at a time, apart from the others.
LARGE_PIXELS = 25_000_000
WAITING_LARGE_PICTURES = 16
