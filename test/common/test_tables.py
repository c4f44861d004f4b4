import io

import numpy as np
import pytest

from selfnoise_common.errors import RecordingError
from selfnoise_common.recordings.columns import IMU_COLUMNS, POSE_COLUMNS, motor_rows, stamped_rows
from selfnoise_common.recordings.tables import Table

HEADER = "#timestamp [ns],w_x [rad s^-1],w_y [rad s^-1],w_z [rad s^-1],a_x [m s^-2],a_y [m s^-2],a_z [m s^-2]\n"
ROWS = "1403636579758555391,0.5,-0.25,0,1.5,0,9.75\n1403636579763555585,0.5,-0.25,0,1.5,0,9.75\n"
STAMPS, VALUES = [1403636579758555391, 1403636579763555585], [[0.5, -0.25, 0, 1.5, 0, 9.75]] * 2
CLEAN = HEADER + ROWS


def table(text):
    return Table(io.BytesIO(text if isinstance(text, bytes) else text.encode()), "data.csv")


def read(text, quantities=IMU_COLUMNS):
    stamps, values = zip(*stamped_rows(table(text), quantities), strict=True)
    return np.concatenate(stamps).tolist(), np.concatenate(values)


def by_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAME = {
    "clean": CLEAN,
    "no header": ROWS,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no last newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "  "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": by_line(lambda line: '"' + line.replace(",", '";"').replace(".", ",") + '"').replace(
        ";", ","
    ),
    "upper case": CLEAN.upper(),
    "title and empty rows": "Run 3, Tuesday\n\n" + CLEAN.replace("\n", "\n,,,,,,\n\n"),
    "reversed columns": by_line(lambda line: ",".join(reversed(line.split(",")))),
    "trailing separators": by_line(lambda line: line + ","),
    "two files joined": CLEAN.replace("\n1403636579763", "\n" + HEADER + "1403636579763"),
    "seconds and nanoseconds apart": CLEAN.replace("#timestamp [ns]", "header.stamp.sec,header.stamp.nanosec").replace(
        "1403636579", "1403636579,"
    ),
    "float stamps": CLEAN.replace("1403636579", "1.403636579").replace(",0.5", "e+18,0.5"),
    "seconds": CLEAN.replace("1403636579", "1403636579.").replace("[ns]", "(s)"),
    "seconds, unstated": CLEAN.replace("1403636579", "1403636579.").replace("[ns]", ""),
    "thousands": CLEAN.replace("1403636579758555391", '"1,403,636,579,758,555,391"'),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_ordinary_variants_give_the_same_numbers(text):
    stamps, values = read(text)
    assert (stamps, values.tolist()) == (STAMPS, VALUES)


def test_units_in_the_header_are_converted():
    stamps, values = read("ax [g],ay [g],az [g],time [ms],gx [°/s],gy [deg/s],gz (dps)\n0,0,1,2.5,180,0,0\n")
    assert stamps == [2_500_000]
    np.testing.assert_allclose(values, [[np.pi, 0, 0, 0, 0, 9.80665]])


def test_a_quaternion_is_found_by_its_headings():
    _, values = read("# timestamp tx ty tz qx qy qz qw\n1 1 2 3 0 0 0.6 0.8\n", POSE_COLUMNS)
    assert values.tolist() == [[1, 2, 3, 0.8, 0, 0, 0.6]]


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_long_table_loses_no_row_and_names_the_bad_line(separator):
    text = HEADER + "".join(f"{STAMPS[0] + k * 5_000_000},0.5,0,0,0,0,{k}\n" for k in range(20_000))
    text = text.replace(",", separator).replace(".", "." if separator == "," else ",")
    assert read(text)[1][:, [0, 5]].tolist() == [[0.5, k] for k in range(20_000)]
    with pytest.raises(RecordingError, match="line 20001: 'x'"):
        read(text.replace(f"{separator}19999\n", f"{separator}x\n"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (HEADER, "no rows of numbers"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN[:-12], "truncated: it ends in the middle of line 3"),
        (CLEAN.replace(".", ","), "with decimal commas"),
        (CLEAN.replace("1403636579763555585", "#VALUE!"), "line 3: '#VALUE!' is not a plain number"),
        (CLEAN.replace("9.75", '"9,750"'), "'9,750' is ambiguous"),
        (CLEAN.replace("w_y", "other"), "no column for w_y"),
        (CLEAN.replace("w_x [rad s^-1]", "w_x [counts]"), "needs one of the units"),
        (CLEAN.replace("[ns]", "[s]"), "too large for their unit"),
        ("0,0,0,0,0,0,9\n5,0,0,0,0,0,9\n", r"give its unit.*\[ms\] for 200 Hz"),
        (HEADER + "1.40364E+18,0,0,0,0,0,9\n" * 9, "rounded"),
        ("1" * 70_000, "longer than the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_names_its_cause(text, cause):
    with pytest.raises(RecordingError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "header", ["time [ms];Knee [deg];rotor [RPM];Remarks\n", "Time;Knee;rotor;Remarks\nms;deg;rpm;\n"]
)
def test_motors_with_other_units_gaps_and_remarks(header):
    (motors,) = motor_rows(table(header + "0;90;6.000,5;start\n10;;6100;\n"))
    assert (motors.names, motors.units, motors.times.tolist()) == (("Knee", "rotor"), ("rad", "rpm"), [0, 0.01])
    np.testing.assert_allclose(motors.values, [[np.pi / 2, 6000.5], [np.nan, 6100]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,1\n", "no header"),
        ("time [s],a [rad],b [rad]\n0,(1),(2)\n1,1,2\n", "line 2: .* is not a plain number"),
        ("time [s],knee\n0,1\n", "'knee' needs one of the units"),
        ("time [s],a [rad],a [rad]\n0,1,2\n", "two columns for the motor 'a'"),
        ("time [s]" + "".join(f",m{k} [rpm]" for k in range(65)) + "\n0" + ",1" * 65, "limit is 64"),
    ],
    ids=lambda value: value[:20],
)
def test_unusable_motor_tables(text, cause):
    with pytest.raises(RecordingError, match=cause):
        list(motor_rows(table(text)))
