import pytest

from toolstitch.apis.responses.translate.toolset import Toolset
from toolstitch.base.errors import ToolstitchError

READ = {"type": "function", "name": "read"}
SEARCH = {"type": "web_search"}
WIKI = {"type": "mcp", "server_label": "wiki"}
MAIL = {"type": "mcp", "server_label": "mail", "allowed_tools": ["list", "send"]}


def request(listed, mode="auto"):
    choice = {"type": "allowed_tools", "mode": mode, "tools": listed}
    return {"model": "m", "input": "Go.", "tools": [READ, SEARCH, WIKI, MAIL], "tool_choice": choice}


@pytest.mark.parametrize(
    ("listed", "left"),
    [
        ([READ], [READ]),
        ([SEARCH], [SEARCH]),
        ([READ, WIKI], [READ, WIKI]),
        ([{**WIKI, "name": "read"}], [{**WIKI, "allowed_tools": ["read"]}]),
        ([{**MAIL, "name": "list"}, {**MAIL, "name": "erase"}], [{**MAIL, "allowed_tools": ["list"]}]),
        ([READ, {**MAIL, "name": "erase"}], [READ]),
    ],
)
def test_hosted_tools_are_restricted_too(listed, left):
    assert Toolset(request(listed), keeps_hosted=True).flattened()["tools"] == left


def test_a_required_call_with_no_allowed_tool_is_refused():
    with pytest.raises(ToolstitchError, match="none of the tools"):
        Toolset(request([{"type": "file_search"}], "required"), keeps_hosted=True).flattened()


@pytest.mark.parametrize("mode", [{"a": 1}, {"name": "read"}, ["auto"], 1, True])
@pytest.mark.parametrize("quirks", [{"responses": "bridge"}, {"function_tools_only": True}])
async def test_a_mode_that_is_no_string_is_a_bad_request(mocked_proxy, quirks, mode):
    reply = await mocked_proxy(quirks=quirks).post("/responses", json=request([READ], mode))
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "tool_choice")
