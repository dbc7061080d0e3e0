"""Which options table each builtin operator takes, and its fields in the notation of `layouts`."""

from circlet.schema.layouts import Layout, layout
from circlet.schema.model import Format

_ACTIVATION = "fused_activation_function:ActivationFunctionType"
_ASYMMETRIC = "asymmetric_quantize_inputs:?"
_BIAS = "quantized_bias_type:TensorType"
_CELL = f"{_ACTIVATION} cell_clip:f proj_clip:f"
_DILATION = "dilation_w_factor:i=1 dilation_h_factor:i=1"
_WINDOW = "padding:Padding stride_w:i stride_h:i"

# By the tag of the BuiltinOptions union: the operators that take the table, and its fields.
_TABLES = {
    1: ("CONV_2D", f"{_WINDOW} {_ACTIVATION} {_DILATION} {_BIAS}"),
    2: ("DEPTHWISE_CONV_2D", f"{_WINDOW} depth_multiplier:i {_ACTIVATION} {_DILATION}"),
    3: ("CONCAT_EMBEDDINGS", "num_channels:i num_columns_per_channel:[i] embedding_dim_per_channel:[i]"),
    4: ("LSH_PROJECTION", "type:LSHProjectionType"),
    5: ("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", f"{_WINDOW} filter_width:i filter_height:i {_ACTIVATION}"),
    6: ("SVDF", f"rank:i {_ACTIVATION} {_ASYMMETRIC}"),
    7: ("RNN", f"{_ACTIVATION} {_ASYMMETRIC}"),
    8: (
        "FULLY_CONNECTED",
        f"{_ACTIVATION} weights_format:FullyConnectedOptionsWeightsFormat keep_num_dims:? {_ASYMMETRIC} "
        f"{_BIAS} quant_spec:[B]",
    ),
    9: ("SOFTMAX", "beta:f"),
    10: ("CONCATENATION", f"axis:i {_ACTIVATION}"),
    11: ("ADD", f"{_ACTIVATION} pot_scale_int16:?=1"),
    12: ("L2_NORMALIZATION", _ACTIVATION),
    13: ("LOCAL_RESPONSE_NORMALIZATION", "radius:i bias:f alpha:f beta:f"),
    14: ("LSTM", f"{_CELL} kernel_type:LSTMKernelType {_ASYMMETRIC}"),
    15: ("RESIZE_BILINEAR", "- - align_corners:? half_pixel_centers:?"),
    16: ("CALL", "subgraph:I"),
    17: ("RESHAPE", "new_shape:[i]"),
    18: ("SKIP_GRAM", "ngram_size:i max_skip_size:i include_all_ngrams:?"),
    19: ("SPACE_TO_DEPTH", "block_size:i"),
    20: ("EMBEDDING_LOOKUP_SPARSE", "combiner:CombinerType"),
    21: ("MUL", _ACTIVATION),
    23: ("GATHER", "axis:i batch_dims:i"),
    27: ("MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL", "keep_dims:?"),
    28: ("SUB", f"{_ACTIVATION} pot_scale_int16:?=1"),
    29: ("DIV", _ACTIVATION),
    30: ("SQUEEZE", "squeeze_dims:[i]"),
    31: ("UNIDIRECTIONAL_SEQUENCE_RNN", f"time_major:? {_ACTIVATION} {_ASYMMETRIC}"),
    32: (
        "STRIDED_SLICE",
        "begin_mask:i end_mask:i ellipsis_mask:i new_axis_mask:i shrink_axis_mask:i offset:?",
    ),
    35: ("SPLIT", "num_splits:i"),
    37: ("CAST", "in_data_type:TensorType out_data_type:TensorType"),
    40: ("ARG_MAX", "output_type:TensorType"),
    49: ("TRANSPOSE_CONV", f"{_WINDOW} {_ACTIVATION} {_BIAS}"),
    50: ("SPARSE_TO_DENSE", "validate_indices:?"),
    55: ("SHAPE", "out_type:TensorType"),
    57: ("ARG_MIN", "output_type:TensorType"),
    58: ("FAKE_QUANT", "min:f max:f num_bits:i narrow_range:?"),
    59: ("PACK", "values_count:i axis:i"),
    61: ("ONE_HOT", "axis:i"),
    64: ("UNPACK", "num:i axis:i"),
    69: ("BIDIRECTIONAL_SEQUENCE_LSTM", f"{_CELL} merge_outputs:? time_major:?=1 {_ASYMMETRIC}"),
    70: ("BIDIRECTIONAL_SEQUENCE_RNN", f"time_major:? {_ACTIVATION} merge_outputs:? {_ASYMMETRIC}"),
    71: ("UNIDIRECTIONAL_SEQUENCE_LSTM", f"{_CELL} time_major:? {_ASYMMETRIC} diagonal_recurrent_tensors:?"),
    74: ("RESIZE_NEAREST_NEIGHBOR", "align_corners:? half_pixel_centers:?"),
    75: ("LEAKY_RELU", "alpha:f"),
    77: ("MIRROR_PAD", "mode:MirrorPadMode"),
    79: ("SPLIT_V", "num_splits:i"),
    80: ("UNIQUE", "idx_out_type:TensorType=2"),
    87: ("REVERSE_SEQUENCE", "seq_dim:i batch_dim:i"),
    92: ("IF", "then_subgraph_index:i else_subgraph_index:i"),
    93: ("WHILE", "cond_subgraph_index:i body_subgraph_index:i"),
    94: ("DEPTH_TO_SPACE", "block_size:i"),
    101: ("BATCH_MATMUL", f"adj_x:? adj_y:? {_ASYMMETRIC}"),
    102: ("CUMSUM", "exclusive:? reverse:?"),
    103: ("CALL_ONCE", "init_subgraph_index:i"),
    106: (
        "CONV_3D CONV_3D_TRANSPOSE",
        f"padding:Padding stride_d:i stride_w:i stride_h:i {_ACTIVATION} dilation_d_factor:i=1 {_DILATION}",
    ),
    107: ("HASHTABLE", "table_id:i key_dtype:TensorType value_dtype:TensorType"),
    111: ("VAR_HANDLE", "container:str shared_name:str"),
    114: ("RANDOM_STANDARD_NORMAL RANDOM_UNIFORM MULTINOMIAL", "seed:q seed2:q"),
    115: ("BUCKETIZE", "boundaries:[f]"),
    116: ("GELU", "approximate:?"),
    248: ("RUN_MODEL", "location:str signature:str"),
    249: ("ROPE", "mode:RoPEMode"),
    250: ("RMS_NORM", "epsilon:f"),
    251: ("GRU", f"{_ACTIVATION} return_sequences:? time_major:?"),
    252: ("BCQ_GATHER", "input_hidden_size:i axis:i"),
    253: ("BCQ_FULLY_CONNECTED", f"weights_hidden_size:i {_ACTIVATION}"),
    254: ("INSTANCE_NORM", f"epsilon:f {_ACTIVATION}"),
}
# The same for the BuiltinOptions2 union.
_SECOND_TABLES = {"STABLEHLO_COMPOSITE": (21, "name:str decomposition_subgraph_index:i")}
_EMPTY_TABLES = """
    PAD:22 BATCH_TO_SPACE_ND:24 SPACE_TO_BATCH_ND:25 TRANSPOSE:26 EXP:33 TOPK_V2:34 LOG_SOFTMAX:36
    DEQUANTIZE:38 MAXIMUM:39 MINIMUM:39 LESS:41 NEG:42 PADV2:43 GREATER:44 GREATER_EQUAL:45 LESS_EQUAL:46
    SELECT:47 SLICE:48 TILE:51 EXPAND_DIMS:52 EQUAL:53 NOT_EQUAL:54 POW:56 LOGICAL_OR:60 LOGICAL_AND:62
    LOGICAL_NOT:63 FLOOR_DIV:65 SQUARE:66 ZEROS_LIKE:67 FILL:68 FLOOR_MOD:72 RANGE:73 SQUARED_DIFFERENCE:76
    ABS:78 REVERSE_V2:81 ADD_N:82 GATHER_ND:83 COS:84 WHERE:85 RANK:86 MATRIX_DIAG:88 QUANTIZE:89
    MATRIX_SET_DIAG:90 HARD_SWISH:91 NON_MAX_SUPPRESSION_V4:95 NON_MAX_SUPPRESSION_V5:96 SCATTER_ND:97
    SELECT_V2:98 DENSIFY:99 SEGMENT_SUM:100 BROADCAST_TO:104 RFFT2D:105 HASHTABLE_FIND:108
    HASHTABLE_IMPORT:109 HASHTABLE_SIZE:110 READ_VARIABLE:112 ASSIGN_VARIABLE:113 DYNAMIC_UPDATE_SLICE:117
    UNSORTED_SEGMENT_PROD:118 UNSORTED_SEGMENT_MAX:119 UNSORTED_SEGMENT_MIN:120 UNSORTED_SEGMENT_SUM:121
    ATAN2:122 SIGN:123 BITCAST:124 BITWISE_XOR:125 RIGHT_SHIFT:126 ATTENTION:247
"""
_BY_OPERATOR = {
    **_SECOND_TABLES,
    **{name: (tag, fields) for tag, (names, fields) in _TABLES.items() for name in names.split()},
    **{name: (int(tag), "") for name, tag in (entry.split(":") for entry in _EMPTY_TABLES.split())},
}


def options_field(operator: str) -> str:
    """The field of an operator's table that holds its options."""
    return "builtin_options_2" if operator in _SECOND_TABLES else "builtin_options"


def options_table(operator: str, format: Format) -> tuple[int, Layout]:
    """The union tag and the fields of a builtin's options; the tag is 0 if it has no table."""
    tag, fields = _BY_OPERATOR.get(operator, (0, ""))
    return tag, layout(fields.removesuffix(" quant_spec:[B]") if format == "circle" else fields)
