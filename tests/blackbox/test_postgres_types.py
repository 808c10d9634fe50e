"""Each value is stored exactly, or rejected with its cause."""

import pytest


class Rejected(str):
    """A part of the reason."""


UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"

# By column type: JSON as it is sent, and Postgres's text for what is stored.
TYPES = {
    "smallint": {"7": "7", '" -07 "': "-7", "7.0": "7", "7e2": "700", "32768": Rejected("out of range"), "7.5": Rejected("not a whole number"), "true": Rejected("not a number"), '""': Rejected("not a number"), '"1,234"': Rejected("comma")},
    "bigint": {"9007199254740993": "9007199254740993", "-9223372036854775808": "-9223372036854775808", "1e19": Rejected("out of range")},
    "numeric": {"1234567890123456789.01": "1234567890123456789.01", "1.50": "1.50", "-0.00001234": "-0.00001234", "0.00": "0.00", "1e5": "100000", "12.5E-1": "1.25", "10000": "10000", '"NaN"': "NaN", '"-inf"': "-Infinity", '"+y4="': Rejected("not a number"), "1e999999": Rejected("out of range")},
    "numeric(5,2)": {"999.99": "999.99", "1.5000": "1.50", "1.005": Rejected("more digits"), "1000": Rejected("out of range")},
    "numeric(5,0)": {"12.0": "12", "12.5": Rejected("whole number")},
    "double precision": {"0.1": "0.1", "0.10000000000000001": "0.1", "0.30000000000000004": "0.30000000000000004", "1e308": "1e+308", '"Infinity"': "Infinity", "9007199254740993": Rejected("more digits"), "1e309": Rejected("out of range")},
    "real": {"1.5": "1.5", "16777217": Rejected("more digits"), "1e-60": Rejected("out of range")},
    "money": {"12.5": "$12.50", "-0.05": "-$0.05", "1.005": Rejected("more digits")},
    "boolean": {"true": "true", '"FALSE"': "false", '"Yes"': "true", "0": "false", "2": Rejected("true or false")},
    "text": {'"é\\t\\n\\\\N"': "é\t\n\\N", '""': "", "1.10": "1.10", '{"a": [1]}': '{"a":[1]}', '"a\\\\u0000b"': "a\\u0000b", '"a\\u0000b"': Rejected("NUL"), '"\\ud800"': Rejected("surrogate"), '"\'); DROP TABLE t; --"': "'); DROP TABLE t; --"},
    "varchar(3)": {'"ééé"': "ééé", '"abcd"': Rejected("only 3 fit"), '"abc "': Rejected("only 3 fit")},
    "char(3)": {'"ab"': "ab", '"abcd"': Rejected("too long")},
    "uuid": {f'"{UUID.upper()}"': UUID, f'"{{{UUID}}}"': UUID, f'"{UUID.replace("-", "")}"': UUID, f'"{UUID}0"': Rejected("not a UUID"), "7": Rejected("not a UUID")},
    "jsonb": {'{"n": 1234567890123456789.01}': '{"n": 1234567890123456789.01}', '"{}"': '"{}"', "[null]": "[null]", '"a\\\\u0000b"': '"a\\\\u0000b"', '"a\\u0000b"': Rejected("22P05")},
    "json": {'{"b": 1, "a": 2}': '{"b":1,"a":2}'},
    "bytea": {'"AP8="': "\\x00ff", '"\\\\x00FF"': "\\x00ff", '""': "\\x", '"hello"': Rejected("base64")},
    "date": {'"2024-10-04"': "2024-10-04", '"4 Oct 2024"': "2024-10-04", '"20241004"': "2024-10-04", '"2024-10-04T00:00:00Z"': "2024-10-04", '"0001-01-01"': "0001-01-01", '"-infinity"': "-infinity", '"2024-10-04 13:05"': Rejected("time of day"), '"04/10/2024"': Rejected("ambiguous"), "20000": Rejected("time_units"), '"today"': Rejected("not a date")},
    "timestamptz": {'"2024-10-04T15:05:00.123456+02:00"': "2024-10-04 13:05:00.123456+00", '"Fri, 04 Oct 2024 13:05:00 GMT"': "2024-10-04 13:05:00+00", '"1969-12-31 23:59:59.999999000Z"': "1969-12-31 23:59:59.999999+00", '"infinity"': "infinity", '"2024-10-04 13:05:00"': Rejected("no zone"), '"2024-10-04T13:05:00.123456789Z"': Rejected("more digits"), "1700000000004005": Rejected("unit is not guessed"), '"2024-10-04 13:05 EST"': Rejected("zone name")},
    "timestamp(0)": {'"2024-10-04 13:05"': "2024-10-04 13:05:00", '"2024-10-04T15:05:00+02"': "2024-10-04 13:05:00", '"2024-10-04"': "2024-10-04 00:00:00", '"2024-10-04 13:05:00.5"': Rejected("more digits")},
    "time": {'"13:05:00.25"': "13:05:00.25", '"1:05 pm"': "13:05:00", '"13:05+02"': Rejected("offset"), '"2024-10-04 13:05"': Rejected("has a date")},
    "timetz": {'"13:05-03:30"': "13:05:00-03:30", '"13:05"': Rejected("no zone")},
    "interval": {'"P1DT2H"': "1 day 02:00:00", '"90 minutes"': "01:30:00", "5": Rejected("time_units"), '"1.5 hours"': "01:30:00", '"1.04 years"': Rejected("more digits"), '"P0.1M"': Rejected("more digits"), '"0.1234567 s"': Rejected("more digits"), '"soon"': Rejected("22007")},
    "color": {'"red"': "red", '"mauve"': Rejected("enum")},
    "short": {'"ab"': "ab", '"abcd"': Rejected("only 3 fit"), '"x"': Rejected("check constraint")},
    "text[]": {'["x,y","q\\"r","b\\\\c",null,"NULL",""]': '{"x,y","q\\"r","b\\\\c",NULL,"NULL",""}', "[]": "{}", '"a,b"': Rejected("not an array")},
    "int[]": {"[[1,2],[3,4]]": "{{1,2},{3,4}}", "[1.5]": Rejected("whole number"), "[[1],[2,3]]": Rejected("22P02")},
    "numeric[]": {"[1.50, 1e3, 0, -0.001]": "{1.50,1000,0,-0.001}"},
    "jsonb[]": {'[{"a": "b"}, [1]]': '{"{\\"a\\": \\"b\\"}",[1]}'},
    "timestamptz[]": {'["2024-10-04T15:05+02:00"]': '{"2024-10-04 13:05:00+00"}'},
    "bytea[]": {'["AP8="]': '{"\\\\x00ff"}'},
    "color[]": {'["red"]': "{red}"},
    "short[]": {'["ab"]': "{ab}", '["abcd"]': Rejected("only 3 fit")},
    "inet": {'"10.0.0.1/8"': "10.0.0.1/8", '"nowhere"': Rejected("inet")},
    "bit(3)": {'"101"': "101", '"1011"': Rejected("does not match")},
    "daterange": {'"[4 Oct 2024,)"': "[2024-10-04,)", '"empty"': "empty", '"[01/02/2024,03/04/2024)"': Rejected("ambiguous")},
    "tstzrange": {'"(,\\"2024-10-04 15:05+02\\"]"': '(,"2024-10-04 13:05:00+00"]', '"[2024-01-01 10:00,)"': Rejected("no zone")},
    "interval(0)": {'"1500 milliseconds"': Rejected("more digits"), '"2 hours"': "02:00:00"},
    "int4range": {'"[1,3]"': "[1,4)"},
    "tsquery": {'"a & b"': "'a' & 'b'", '"a & & b"': Rejected("syntax error")},
}  # fmt: skip


def check(job, types, copies=1):
    """Each case is sent `copies` times in a row; enough of them go by COPY."""
    job.db.run("""CREATE TYPE color AS ENUM ('red');
                  CREATE DOMAIN short AS varchar(3) CHECK (VALUE <> 'x')""")
    job.use_table(f"(k int PRIMARY KEY, {', '.join(f'c{i} {t}' for i, t in enumerate(types))})")
    cases = [
        (i, t, *case)
        for i, t in enumerate(types)
        for case in types[t].items()
        for _ in range(copies)
    ]
    job.send(*(f'{{"k": {k}, "c{i}": {sent}}}' for k, (i, _, sent, _) in enumerate(cases)))
    job.drain()

    reasons = job.reasons()
    wrong = {}
    for k, (i, type, sent, expected) in enumerate(cases):
        stored = job.db.column(f"SELECT c{i}::text FROM t WHERE k = {k}")
        if isinstance(expected, Rejected):
            if stored or expected not in reasons[k]:
                wrong[type, sent] = stored or reasons[k]
        elif stored != [expected]:
            wrong[type, sent] = stored or reasons[k]
    assert wrong == {}


@pytest.mark.parametrize("copies", [1, 20])
def test_every_type(job, copies):
    # A numeric has infinities from Postgres 14, and an older server refuses them.
    older = {"numeric": TYPES["numeric"] | {'"-inf"': Rejected("22P03")}}
    check(job, TYPES if job.db.version >= 14 else TYPES | older, copies)


def test_time_units_whatever_the_sessions_zone(job):
    job.db.on_server(f"ALTER DATABASE {job.db.name} SET timezone = 'America/Los_Angeles'")
    job.sink["time_units"] = {"c0": "us", "c1": "days", "c2": "s", "c3": "ms", "c4": "ms"}
    check(job, {
        "timestamp": {"1700000000004005": "2023-11-14 22:13:20.004005", "-1": "1969-12-31 23:59:59.999999"},
        "date": {"20000": "2024-10-04", "1.5": Rejected("whole number of days")},
        "timestamptz": {'"1700000000.25"': "2023-11-14 22:13:20.25+00", "1700000000000": Rejected("outside the years"), "1e30": Rejected("outside the years")},
        "interval": {"90500": "00:01:30.5"},
        "time": {"3600000": "01:00:00", "86400001": Rejected("within a day")},
    })  # fmt: skip


def test_time_zone_and_rounding_on_request(job):
    job.sink.update(time_zone="Europe/Berlin", on_precision_loss="round")
    check(job, {
        "timestamptz": {'"2024-10-04 15:05"': "2024-10-04 13:05:00+00", '"2024-10-04T13:05:00.123456789Z"': "2024-10-04 13:05:00.123457+00", '"2024-10-27 02:30"': Rejected("skip or repeat")},
        "timestamp": {'"2024-10-04T13:05Z"': "2024-10-04 15:05:00"},
        "numeric(5,2)": {"1.005": "1.01", "999.999": Rejected("out of range")},
        "real": {"3.141592653589793": "3.1415927"},
        "integer": {"1.5": Rejected("whole number")},
    })  # fmt: skip
