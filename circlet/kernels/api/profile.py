"""Every choice that depends on whose numerics are reproduced, or on the format of the file.

Kernels ask for a behaviour by name and never compare a runtime or a format. docs/numerics.md gives the
same two tables to users.
"""

from __future__ import annotations

import math

from circlet.numerics import Numerics
from circlet.schema.model import Format


class Profile:
    def __init__(self, numerics: Numerics, format: Format) -> None:
        tflm, litert = numerics == "tflm", numerics == "litert"
        self.add_may_only_shift = litert
        """int16 ADD and SUB honour `pot_scale_int16`."""
        self.dense_rescales_in_float64 = litert
        self.dense_takes_int16_zero_points = tflm
        self.elu_uses_expm1 = litert
        """Its 8-bit table holds expm1(x), not exp(x) - 1."""
        self.has_micro_lstm = tflm
        self.int8_relu6_keeps_codes = tflm
        """It never looks at the output's quantization."""
        self.int8_sigmoids_use_fixed_point = tflm
        """LOGISTIC and TANH, which otherwise take a table computed in float32."""
        self.int16_rsqrt_interpolates = litert
        self.int16_softmax_tables_use_float64 = litert
        self.lrn_stops_one_channel_short = litert
        """LiteRT's reference kernel does, unlike TensorFlow and its own default kernel."""
        self.nan_casts_as = math.inf if litert else 0.0
        self.needs_recipe_scales = litert
        """An output whose scale a fixed-point recipe is not made for is refused, not computed in float32."""
        self.negates_codes = litert
        """NEG disregards quantization."""
        self.orders_int16_codes = litert
        """LESS, GREATER and their _EQUAL forms disregard the scales of int16."""
        self.pools_rescale = tflm
        self.svdf_needs_int16_state = litert
        self.transpose_conv_checks_shape = litert
        """The forward convolution must lead back to the input. TFLite Micro crops or extends instead."""
        self.transpose_conv_reads_bias_type = litert

        circle, tflite = format == "circle", format == "tflite"
        self.conv_fuses_tanh = circle
        self.keeps_real_values = circle
        """Data movement into another scale rescales, as TICO means it to; devices copy the codes."""
        self.mixes_types = circle
        """Operands may be of unlike types, and int16 weights may have zero points, as TICO writes them."""
        self.recipe_scale_tolerance = 1e-3 if tflite else 2e-5
        """Devices allow 0.1%, and real files rely on it, with 1/65535 for 2^-16. In a circle file that
        much is allowed, but not 1/32767 for 2^-15: that is a scale which TICO has measured."""
        self.uint8_weights_may_be_signed = tflite
        """Converters older than the int8 type stored symmetric weights under this one."""
        self.wraps_negative_indices = circle
        """Constant ones count from the end, since TICO keeps PyTorch's."""
