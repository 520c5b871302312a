"""The implementations of `Encoder`. The first that can run a model is used."""

from swmd_spark.encoders.bert import BertEncoder
from swmd_spark.encoders.onnx_model import OnnxEncoder
from swmd_spark.encoders.protocol import Encoder
from swmd_spark.encoders.static import StaticEncoder

BACKENDS: tuple[type[Encoder], ...] = (StaticEncoder, BertEncoder, OnnxEncoder)
