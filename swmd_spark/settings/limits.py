"""The largest inputs that are taken. Each is well above real use, and guards against a wrong column or file."""

LONGEST_TEXT = 10_000_000  # characters of a document or its trees; War and Peace has a third of that
MOST_TOKENS = 2_000_000  # of a document that is given as tokens
MOST_WORDS = 10_000  # distinct words kept of a document; a pair of such documents has 400 MB of costs
MOST_DIMENSIONS = 8192  # of a word vector
MOST_CLASSES = 10_000
MOST_PAIRS = 100_000_000  # of an all-pairs job, unless the user raises it
MOST_COMPARED = 200_000  # rows of a comparison, all of which each of its tasks holds
MOST_WEIGHTS = 200_000_000  # words × classes of a sparse model, of which training holds several copies
DEEPEST_TREE = 1000  # a parse tree or a Brown hierarchy; a word is in one group for each level above it
MOST_PHRASE_WORDS = 50_000_000  # summed over the nodes of one document's trees
MOST_LOCAL_BYTES = 128 << 20  # of a job's input files, past which --engine auto is Spark
LARGEST_UNCUT = 32 << 20  # bytes of a file of lines, past which several of Spark's tasks read it
