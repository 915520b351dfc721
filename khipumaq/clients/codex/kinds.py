"""The kinds of record that Codex is known to write. A kind that is not here may be news."""

from khipumaq.clients.fields import mapping, text
from khipumaq.model import Json

_TYPES = """
    compacted inter_agent_communication_metadata session_meta token_usage_record turn_context
    world_state
"""
_ITEMS = """
    additional_tools agent_message compaction custom_tool_call custom_tool_call_output function_call
    function_call_output ghost_snapshot local_shell_call message reasoning tool_search_call
    tool_search_output web_search_call
"""
_EVENTS = """
    agent_message agent_reasoning agent_reasoning_raw_content context_compacted entered_review_mode
    exec_command_end exited_review_mode mcp_tool_call_end patch_apply_end task_complete task_started
    thread_name_updated thread_rolled_back thread_settings_applied token_count turn_aborted
    turn_complete turn_started user_message web_search_end
"""
_COMPLETED = """
    AgentMessage CollabAgentToolCall CommandExecution ContextCompaction EnteredReviewMode
    ExitedReviewMode FileChange McpToolCall Plan Reasoning SubAgentActivity UserMessage WebSearch
"""

KNOWN = frozenset(
    (
        # The first releases wrote a header without a type, and then bare response items.
        "",
        *_ITEMS.split(),
        *_TYPES.split(),
        *(f"response_item/{name}" for name in _ITEMS.split()),
        *(f"event_msg/{name}" for name in _EVENTS.split()),
        *(f"event_msg/item_completed/{name}" for name in _COMPLETED.split()),
    )
)


def kind_of(record: Json) -> str:
    payload = mapping(record.get("payload"))
    item = mapping(payload.get("item")) if payload.get("type") == "item_completed" else {}
    return "/".join(filter(None, (text(each.get("type")) for each in (record, payload, item))))
