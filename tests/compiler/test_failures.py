import numpy as np

from fanfold.compiler import ir
from fanfold.compiler.failures import exception_for
from fanfold.compiler.types import ScalarLayout, Type


def shown(type, weak, number, conversion="", spec=""):
    field = ir.Field(ScalarLayout(type, weak), conversion, spec)
    return str(exception_for(ir.Failure(ValueError, ("<", field, ">")), [number]))


def test_fields_show_as_in_an_f_string():
    tenth = np.float32(0.1)
    assert shown(Type.F32, False, float(tenth)) == f"<{tenth}>"
    assert shown(Type.F32, False, float(tenth), "r") == f"<{tenth!r}>"
    assert shown(Type.F64, True, 2.5, spec="8.3f") == f"<{2.5:8.3f}>"
    assert shown(Type.I64, True, 255, "s", ">5") == f"<{255!s:>5}>"
    assert shown(Type.BOOL, True, 1) == "<True>"


def test_a_format_that_does_not_apply_does_not_hide_the_failure():
    assert shown(Type.F64, True, 3.0, spec="d") == "<3.0>"


def test_an_exception_without_a_message_has_no_arguments():
    exception = exception_for(ir.Failure(AssertionError, ()), [])
    assert (type(exception), exception.args) == (AssertionError, ())
