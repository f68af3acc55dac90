import pytest

from rehear.flows.service.forms import replace_options_with_fields


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("give --names, or more turns", "give the field 'names', or more turns"),
        ("set --accept-shrinking to accept it", "set the field 'accept_shrinking' to accept it"),
        ("a contact (--contact)", "a contact (the field 'contact')"),
        ("pass --column 'user=A b' if so", "pass 'user=A b' in the field 'columns' if so"),
        ("--set seed=x: invalid", "seed=x in the field 'settings': invalid"),
        ("such as --encoding cp1252 (Excel)", "such as cp1252 in the field 'encoding' (Excel)"),
        ("/a/--names and --names.txt and --port", "/a/--names and --names.txt and --port"),
    ],
)
def test_options_in_a_message_are_replaced_with_form_fields(message, expected):
    field_names = ["names", "accept_shrinking", "contact", "columns", "settings", "encoding"]
    assert replace_options_with_fields(message, field_names) == expected
