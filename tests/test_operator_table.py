"""The registry holds what devices run, and the docs show the registry."""

from circlet.kernels import shipped_operators
from scripts import update_operators

# What TFLite Micro and ONE's three interpreters register.
ON_DEVICES = """
    ABS ADD ADD_N ARG_MAX ARG_MIN ASSIGN_VARIABLE AVERAGE_POOL_2D BATCH_MATMUL BATCH_TO_SPACE_ND
    BROADCAST_ARGS BROADCAST_TO CALL_ONCE CAST CEIL CONCATENATION CONV_2D COS CUMSUM DEPTHWISE_CONV_2D
    DEPTH_TO_SPACE DEQUANTIZE DIV DYNAMIC_UPDATE_SLICE ELU EMBEDDING_LOOKUP EQUAL EXP EXPAND_DIMS FILL FLOOR
    FLOOR_DIV FLOOR_MOD FULLY_CONNECTED GATHER GATHER_ND GELU GREATER GREATER_EQUAL GRU HARD_SWISH IF
    INSTANCE_NORM L2_NORMALIZATION L2_POOL_2D LEAKY_RELU LESS LESS_EQUAL LOCAL_RESPONSE_NORMALIZATION LOG
    LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC LOG_SOFTMAX MAXIMUM MAX_POOL_2D MEAN MINIMUM MIRROR_PAD MUL
    NEG NOT_EQUAL ONE_HOT PACK PAD PADV2 POW PRELU QUANTIZE READ_VARIABLE REDUCE_ALL REDUCE_MAX REDUCE_MIN
    REDUCE_PROD RELU RELU6 RELU_0_TO_1 RESHAPE RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR REVERSE_V2 RMS_NORM
    ROPE ROUND RSQRT SELECT SELECT_V2 SHAPE SIN SLICE SOFTMAX SPACE_TO_BATCH_ND SPACE_TO_DEPTH SPLIT SPLIT_V
    SQRT SQUARE SQUARED_DIFFERENCE SQUEEZE STRIDED_SLICE SUB SUM SVDF TANH TILE TRANSPOSE TRANSPOSE_CONV
    UNIDIRECTIONAL_SEQUENCE_LSTM UNPACK VAR_HANDLE WHILE ZEROS_LIKE
"""
FROM_CONVERTERS = """
    ATAN2 ATTENTION CONV_3D DENSIFY NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 RANGE RANK REDUCE_ANY
    SCATTER_ND SIGN TOPK_V2 WHERE
"""
CUSTOM = "Broadcast BroadcastTo CIRCULAR_BUFFER OutShapeOfReshape QuantizedDot TFLite_Detection_PostProcess"
SIGNAL = """
    Delay Energy FftAutoScale FilterBank FilterBankLog FilterBankSpectralSubtraction FilterBankSquareRoot
    Framer Irfft OverlapAdd PCAN Rfft Stacker Window
"""


def test_what_devices_run_and_converters_emit_is_registered():
    builtins = {(name, False) for name in (ON_DEVICES + FROM_CONVERTERS).split()}
    custom = {(name, True) for name in CUSTOM.split() + [f"Signal{name}" for name in SIGNAL.split()]}
    assert len(ON_DEVICES.split()) == 112
    assert not (builtins | custom) - shipped_operators().keys()


def test_the_table_in_the_docs_is_current():
    page = update_operators.PAGE.read_text(encoding="utf-8")
    assert page == update_operators.current_page(), "run scripts/update_operators.py"
