"""sink.children, sink.each and sink.tombstone_statement."""

import pytest
from job import oncesink
from test_envelopes import event

from tests.harness import unique

ITEMS = {"table": "items", "each": "value.items", "parent": {"order_id": "id"}, "position": "line"}


@pytest.fixture
def job(job):
    job.use_table("(id int PRIMARY KEY, v int, gone boolean)", children=[dict(ITEMS)])
    job.db.run("""CREATE TABLE items (
        order_id int REFERENCES t, line int, sku text, n int DEFAULT 1 CHECK (n > 0),
        PRIMARY KEY (order_id, line))""")
    return job


def order(id, skus=None, **fields):
    items = {} if skus is None else {"items": [{"sku": sku} for sku in skus]}
    return id, {"id": id} | items | fields


def stored(job):
    """Each order's SKUs."""
    job.drain()
    return dict(
        job.db.rows("""SELECT id, coalesce(string_agg(sku, '' ORDER BY line), '')
                       FROM t LEFT JOIN items ON order_id = id GROUP BY id""")
    )


def test_items_replace_the_rows_and_an_absent_array_leaves_them(job):
    job.send_keyed(*(order(id, "abc") for id in range(6)))
    job.send_keyed(order(1, "x"), order(2, ""), order(3), order(4, items=None), (5, None))
    assert stored(job) == {0: "abc", 1: "x", 2: "", 3: "abc", 4: ""}
    assert job.db.rows("SELECT line, n FROM items WHERE order_id = 0") == [(0, 1), (1, 1), (2, 1)]


def test_new_orders_and_their_items_go_by_copy_and_changes_by_few_statements(job):
    job.db.run("ALTER TABLE items ADD how text DEFAULT current_query()")
    job.connector["batch.linger"] = "1s"
    job.send_keyed(*(order(id, "ab") for id in range(300)))
    job.drain()
    assert [how[:4] for how in job.db.column("SELECT DISTINCT how FROM items")] == ["COPY"]
    job.db.run("ALTER TABLE items ADD at timestamptz DEFAULT statement_timestamp()")
    job.send_keyed(*(order(id, "cde") for id in range(300)))
    assert set(stored(job).values()) == {"cde"}
    assert job.db.one("SELECT count(DISTINCT at) FROM items") <= 2


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        ([{"sku": "x"}, {"n": 0}], "items_n_check"),
        ([{"sku": "x"}, {"n": "many"}], 'value.items[1]: column n (integer): "many"'),
        ([{"sku": "x"}, None], "value.items[1]: an item must not be null"),
        (["x"], "select item in columns"),
        ({"sku": "x"}, "value.items is an object, not an array"),
        ('[{"sku": "x"}]', "format.json_fields"),
    ],
)
def test_bad_item_rejects_its_record_alone(job, items, reason):
    job.send_keyed(order(0, "a", v=1), order(0, items=items, v=2), order(1, items=items))
    job.send_keyed(*(order(id, "b") for id in range(2, 50)))
    assert stored(job) == {0: "a"} | dict.fromkeys(range(2, 50), "b")
    assert job.db.one("SELECT v FROM t WHERE id = 0") == 1
    assert job.reasons().keys() == {1, 2} and reason in job.reasons()[1]


def test_parent_that_is_held_back_holds_back_its_children(job):
    job.sink |= {"version": "v", "columns": {"v": "headers.v"}}
    for version, (key, value) in [
        (5, order(1, "new")),
        (4, order(1, "old")),
        (3, (1, None)),
        (5, order(2, "a")),
        (5, order(2, "b")),
        (5, order(3, "a")),
        (6, (3, None)),
    ]:
        job.send(value, key=key, headers={"v": str(version)})
    assert stored(job) == {1: "new", 2: "b"}


@pytest.mark.parametrize("on_no_rows", ["reject", "ignore"])
def test_update_of_no_row_adds_no_children(job, on_no_rows):
    job.db.run("ALTER TABLE items DROP CONSTRAINT items_order_id_fkey; INSERT INTO t VALUES (1)")
    job.sink |= {"mode": "update", "on_no_rows": on_no_rows}
    job.send_keyed(order(2, "b", v=1), order(1, "a", v=1))
    job.drain()
    assert job.db.rows("SELECT order_id, sku FROM items") == [(1, "a")]
    assert len(job.letters()) == (on_no_rows == "reject")


def test_item_cannot_take_a_key_that_only_a_later_record_gives_up(job):
    job.db.run("CREATE UNIQUE INDEX ON items (sku)")
    job.send_keyed(order(1, "a"), order(2, "b"), order(3, "c"))
    job.drain()
    job.send_keyed(order(1, "b"), order(2, "x"), order(3, "b"))
    assert stored(job) == {1: "a", 2: "x", 3: "b"}
    assert job.reasons().keys() == {3} and "duplicate key" in job.reasons()[3]


def test_two_children_with_columns_from_the_item_and_the_record(job):
    job.db.run("CREATE TABLE tags (id bigserial, o int, tag text, source text)")
    columns = {"tag": "item", "source": "value.source"}
    job.sink["children"].append(
        {"table": "tags", "each": "value.tags", "parent": {"o": "id"}, "columns": columns}
    )
    job.sink["children"][0]["columns"] = {"sku": "item.product.code"}
    job.sink["on_unknown_field"] = "reject"
    job.send({"id": 1, "source": "web", "tags": ["x", "y"], "items": [{"product": {"code": "a"}}]})
    job.send({"id": 1, "source": "app", "tags": ["z", "y"]})
    assert stored(job) == {1: "a"}
    assert job.db.rows("SELECT tag, source FROM tags ORDER BY id") == [("z", "app"), ("y", "app")]


def test_create_and_add_column_serve_children_too(job):
    job.db.run("DROP TABLE items, t")
    job.sink |= {"create": True, "key": "id", "on_unknown_field": "add_column"}
    job.send_keyed(order(1, ""))
    job.drain()
    job.send_keyed(order(2, "ab"))
    job.drain()
    job.send({"id": 3, "items": [{"sku": "c", "price": 1.5}]})
    assert stored(job) == {1: "", 2: "ab", 3: "c"}
    assert job.db.rows("TABLE t ORDER BY id") == [(1,), (2,), (3,)]
    assert job.db.one("SELECT sum(price) FROM items") == 1.5
    assert "(order_id, line)" in job.db.one(
        "SELECT indexdef FROM pg_indexes WHERE tablename = 'items'"
    )


def test_child_that_is_altered_needs_no_restart(job):
    job.start()
    job.send_keyed(order(1, "a"))
    job.await_read()
    job.db.run("ALTER TABLE items ALTER n TYPE numeric")
    job.send({"id": 1, "items": [{"n": 1.5}]})
    job.await_read()
    assert job.db.column("SELECT n FROM items") == [1.5]


def test_compaction_keeps_the_record_whose_items_a_later_one_leaves(job):
    job.connector["compact"] = {"every": "1h", "by": "key"}
    job.send_keyed(order(1, "a"), order(1, "b"), order(1, v=1))
    assert stored(job) == {1: "b"}


def test_preview_shows_the_childrens_rows(job, tmp_path):
    (tmp_path / "lines").write_text('{"id": 1, "items": [{"sku": "a"}]}')
    assert job.command("preview", "--from-file", tmp_path / "lines").stdout.splitlines()[1:] == [
        '    upsert into public.t {"id":1}',
        "    delete its rows from public.items",
        '    insert into public.items {"order_id":1,"line":0,"sku":"a"}',
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"parent": {"order_id": "v"}}, "to each key column of public.t, and to no other: id"),
        ({"parent": {"orderid": "id"}}, 'no column "orderid", which sink.children[].parent'),
        ({"table": "nothing"}, "table nothing does not exist"),
    ],
)
def test_child_that_does_not_fit_stops_the_connector(job, change, message):
    job.sink["children"][0] |= change
    assert message in job.refusal()


def test_missing_right_on_a_child_is_named(job):
    role = unique("role")
    job.db.run(f"""CREATE ROLE {role} LOGIN; GRANT CREATE ON DATABASE {job.db.name} TO {role};
                   GRANT ALL ON t TO {role}; GRANT INSERT ON items TO {role}""")
    job.sink["url"] = job.db.url_at(user=role)
    assert 'GRANT SELECT, DELETE ON "public"."items"' in job.refusal()


@pytest.mark.parametrize(
    ("sink", "message"),
    [
        ({"mode": "insert_ignore"}, "sink.children: needs mode upsert, insert or update"),
        ({"each": "value.items"}, "sink.children: cannot go with `each`"),
        ({"columns": {"v": "item.v"}}, "sink.columns.v: selects from an item"),
        ({"children": [ITEMS | {"each": "value.items[*]"}]}, "children[0].each: name the array"),
        ({"children": [{"table": "items", "each": "value"}]}, "children[0].parent: is required"),
    ],
)
def test_wrong_keys_are_refused_at_load(job, sink, message):
    job.sink |= sink
    assert message in oncesink("check", job.file(), "--offline", status=2).stderr


class TestEach:
    @pytest.fixture
    def job(self, make_job):
        job = make_job()
        job.use_table("(id int PRIMARY KEY, n int CHECK (n >= 0), batch text)", each="value.rows")
        job.sink["columns"] = {"batch": "value.name"}
        return job

    def test_all_rows_or_none(self, job):
        def rows(name, ids, n=1):
            return {
                "name": name,
                "rows": [{"id": id, "n": n if id == ids[-1] else 1} for id in ids],
            }

        job.send(rows("a", range(40)), rows("b", range(20, 60), n=-1), rows("c", [1, 1, 70]))
        job.send(rows("d", [80, 81], n="x"), rows("e", []), {"name": "f"}, None, key="5")
        job.drain()
        assert job.db.rows("SELECT batch, count(*) FROM t GROUP BY 1 ORDER BY 1") == [
            ("a", 39),
            ("c", 2),
        ]
        assert job.reasons().keys() == {1, 3, 5, 6} and job.counts()["filtered"] == 1

    def test_update_that_misses_one_row_changes_none(self, job):
        job.db.run("INSERT INTO t VALUES (1, 0), (2, 0)")
        job.sink |= {"mode": "update", "each": "value", "columns": {}}
        job.send([{"id": id, "n": 5} for id in (1, 8, 9)], [{"id": 2, "n": 5}])
        job.drain()
        assert job.db.rows("SELECT id, n FROM t ORDER BY id") == [(1, 0), (2, 5)]
        assert job.reasons().keys() == {0}

    def test_records_key_does_not_stand_in_for_an_items(self, job):
        job.send({"rows": [{"n": 1}, {"n": 2}]}, key="5")
        job.drain()
        assert "value.rows[0]: key column id" in job.reasons()[0]


def test_tombstone_statement_runs_in_order_and_reads_the_deleted_row(make_job):
    job = make_job()
    del job.connector["dedup"], job.sink["table"]
    job.connector["envelope"] = "debezium"
    job.sink |= {
        "mode": "sql",
        "statement": "INSERT INTO events (id) VALUES ({{value.id}})",
        "tombstone_statement": "DELETE FROM events WHERE id = {{value.id}}",
    }
    job.send(
        *(
            event(op, **{"before" if op == "d" else "after": {"id": id}})
            for op, id in ["ca", "cb", "da", "dz", "ca", "db"]
        )
    )
    job.drain()
    assert job.ids() == ["a"]
    job.sink["tombstone_statement"] = "DELETE FROM nothing"
    assert "sink.tombstone_statement: " in job.command("check", status=1).stdout
