"""Size limits, far above what fits a microcontroller, so that a damaged file is refused at once."""

from mcugen.errors import McugenError

TENSOR_ELEMENTS = 1 << 24
GRAPH_NODES = 4096
LOOP_TURNS = 1 << 14  # of a WHILE loop in an imported file
LOOP_ELEMENTS = 1 << 32  # in its variables, over all of those
IMPORT_ELEMENTS = 1 << 27  # in the inputs of all of an imported file's operators
GRAPH_ELEMENTS = 1 << 27  # of all its tensors together
ARCHITECTURE_BYTES = 1 << 20
TRAINED_WEIGHTS = 1 << 23
TREE_SPLITS = 1 << 21  # of a forest, or of boosted trees
TREE_DEPTH = 1024
TRAINED_TREES = 10_000  # or rounds
EPOCHS = 20_000
MODEL_BYTES = 256 << 20  # unpacked
SOURCE_BYTES = 2 << 30  # a generated C file
DESCRIPTION_BYTES = 16 << 20  # the JSON in a model file or an export
BOARD_FILE_BYTES = 16 << 10
DATA_BYTES = 4 << 30  # unpacked
TABLE_BYTES = 1 << 30
TABLE_COLUMNS = 1 << 16
IMAGE_PIXELS = 1 << 26
SOUND_SECONDS = 3600  # of one file
SOUND_RATE_HZ = 384_000  # of a model
CLASSES = 4096
FRAME_STEPS = 4096  # of one frame of features
CEPSTRAL_BANDS = 128
ANOMALY_VALUES, WHITENED_VALUES = 4096, 128  # of a sample; a detector takes a wider row without its correlations


def check(what: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise McugenError(f"{what} has {size:,} {unit}; the limit is {limit:,}")
