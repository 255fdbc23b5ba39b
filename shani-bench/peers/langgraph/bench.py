"""The workloads of src/parts/graph.rs on LangGraph and langgraph-trust. Prints one JSON line for each.

The argument is a JSON file with the text and the patterns to scan.
"""

import json
import operator
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, TypedDict

from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, StateGraph
from langgraph_trust import PolicyCheckpoint
from langgraph_trust.policy import GovernancePolicy

STEPS = 1000


class Counter(TypedDict):
    count: int


class WholeList(Counter):
    notes: Annotated[list, operator.add]


class DeltaList(Counter):
    notes: Annotated[list, DeltaChannel(lambda held, writes: held + sum(writes, []))]


def loop(schema, saver=None):
    def step(state):
        update = {"count": state["count"] + 1}
        return update if schema is Counter else {**update, "notes": ["x" * 1024]}

    graph = StateGraph(schema)
    graph.add_node("step", step)
    graph.set_entry_point("step")
    graph.add_conditional_edges("step", lambda state: "step" if state["count"] < STEPS else END)
    app = graph.compile(checkpointer=saver)
    config = {"recursion_limit": STEPS + 1, "configurable": {"thread_id": "run"}}
    start = time.perf_counter()
    assert app.invoke({"count": 0}, config, durability="sync" if saver else None)["count"] == STEPS
    return {"seconds": (time.perf_counter() - start) / STEPS}


def durable(schema):
    with tempfile.TemporaryDirectory() as folder:
        with SqliteSaver.from_conn_string(f"{folder}/runs.sqlite") as saver:
            timing = loop(schema, saver)
        return {**timing, "bytes": sum(file.stat().st_size for file in Path(folder).iterdir())}


def scan(checkpoint, text):
    start = time.perf_counter()
    assert checkpoint({"messages": [text]})["trust_result"]["verdict"] == "pass"
    return {"seconds": time.perf_counter() - start}


def report(work, peer, rounds, measure, *arguments):
    best = min((measure(*arguments) for _ in range(rounds)), key=lambda result: result["seconds"])
    print(json.dumps({"work": work, "peer": peer, **best}), flush=True)


report("memory", "LangGraph 1.3", 3, loop, Counter)
report("counter", "LangGraph on SQLite", 3, durable, Counter)
report("list", "LangGraph, delta channel", 3, durable, DeltaList)
report("list", "LangGraph, default", 1, durable, WholeList)
given = json.loads(Path(sys.argv[1]).read_text())
for count in (5, 500):
    policy = GovernancePolicy(name="bench", blocked_patterns=given["patterns"][:count])
    report(f"scan {count}", "langgraph-trust 0.1", 2, scan, PolicyCheckpoint(policy=policy), given["text"])
