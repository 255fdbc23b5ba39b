"""Runs the Python snippets of docs/mcp.md through the proxy, against the official filesystem server.

`shani` and `mcp-server-filesystem` must be on PATH: .ci/steps/mcp-python.sh sees to that.
"""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from unittest import mock

from autogen_core import FunctionCall
from autogen_core.models import CreateResult, ModelInfo, RequestUsage
from autogen_ext.models.replay import ReplayChatCompletionClient
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from mcp import ClientSession, StdioServerParameters, stdio_client

DOCS = (Path(__file__).resolve().parents[2] / "docs" / "mcp.md").read_text()

HTTP_SERVER = """
import socket, sys, uvicorn
from mcp.server.fastmcp import FastMCP

server = FastMCP("adder", log_level="ERROR")

@server.tool()
def add(a: int, b: int) -> int:
    return a + b

config = uvicorn.Config(server.streamable_http_app(), log_level="error")
uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
"""


def snippet(heading):
    """The function `ask` under this heading of the manual."""
    names = {}
    exec(re.search(rf"### {heading}\n\n```python\n(.*?)```", DOCS, re.S)[1], names)
    return names["ask"]


def shani(*arguments):
    command = ["shani", "--format", "json", *arguments]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


async def through_langchain(heading, tool, arguments):
    call = AIMessage("", tool_calls=[{"id": "1", "name": tool, "args": arguments}])
    messages = await snippet(heading)(ScriptedModel(messages=iter([call, "done"])), "go")
    return str(messages[-2].content)


async def through_autogen(heading, tool, arguments):
    call = FunctionCall(id="1", name=tool, arguments=json.dumps(arguments))
    usage = RequestUsage(prompt_tokens=0, completion_tokens=0)
    turn = CreateResult(finish_reason="function_calls", content=[call], usage=usage, cached=False)
    info = ModelInfo(vision=False, function_calling=True, json_output=False, family="unknown", structured_output=False)
    messages = await snippet(heading)(ReplayChatCompletionClient([turn], model_info=info), "go")
    return messages[-1].to_text()


class ThroughTheProxy(unittest.IsolatedAsyncioTestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())).resolve()
        self.enterContext(contextlib.chdir(self.folder))
        # The keys go under HOME, which is one of the few variables that the client passes on.
        environment = {"HOME": str(self.folder), "PATH": os.environ["PATH"]}
        self.enterContext(mock.patch.dict(os.environ, environment, clear=True))

    def draft_policy(self, *server):
        shani("init", "--agent", "desktop/v1", "--mcp", "--trust-hints", *server)
        policy = Path("shani.toml")
        policy.write_text('wait = "0s"\n' + policy.read_text())

    async def read_then_write(self, through, heading):
        notes = self.folder / "notes"
        notes.mkdir()
        (notes / "old.txt").write_text("milk and eggs")
        self.draft_policy("--", "mcp-server-filesystem", "./notes")
        self.assertIn("milk and eggs", await through(heading, "read_text_file", {"path": str(notes / "old.txt")}))

        new = notes / "new.txt"
        write = lambda: through(heading, "write_file", {"path": str(new), "content": "bread"})
        held = await write()
        [request] = shani("pending")
        self.assertIn(f"Pending: request {request['id']}", held)
        self.assertFalse(new.exists())

        shani("approve", request["id"])
        await write()
        self.assertEqual(new.read_text(), "bread")

        new.unlink()
        self.assertIn("Pending", await write())
        self.assertFalse(new.exists())
        shani("audit", "verify")

    async def test_langgraph(self):
        await self.read_then_write(through_langchain, "LangGraph")

    async def test_langchain(self):
        await self.read_then_write(through_langchain, "LangChain")

    async def test_autogen(self):
        await self.read_then_write(through_autogen, "AutoGen")

    async def test_streamable_http(self):
        listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        command = [sys.executable, "-c", HTTP_SERVER, str(listener.fileno())]
        server = self.enterContext(subprocess.Popen(command, pass_fds=[listener.fileno()]))
        self.addCleanup(server.kill)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        self.draft_policy("--url", url)

        proxy = StdioServerParameters(command="shani", args=["mcp", "--agent", "desktop/v1", "--url", url])
        async with stdio_client(proxy) as streams, ClientSession(*streams) as session:
            await session.initialize()
            self.assertTrue((await session.call_tool("add", {"a": 2, "b": 3})).isError)
            shani("approve", shani("pending")[0]["id"])
            self.assertEqual((await session.call_tool("add", {"a": 2, "b": 3})).structuredContent, {"result": 5})


if __name__ == "__main__":
    unittest.main()
