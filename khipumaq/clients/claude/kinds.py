"""The kinds of record that Claude Code is known to write. A kind that is not here may be news."""

from khipumaq.clients.fields import mapping, text
from khipumaq.model import Json

_TYPES = """
    agent-color agent-name agent-setting ai-title api-request api-request-blob api-request-route
    api-request-shape assistant atis-latch attribution-snapshot bridge-session call-started
    cost-state custom-title declined-call file-history-delta file-history-snapshot last-prompt mode
    permission-mode pr-link progress queue-operation result summary system tag tools-used user
    worktree-state
"""
_SYSTEM = """
    api_error away_summary bridge_status compact_boundary informational init local_command
    microcompact_boundary model_fallback stop_hook_summary turn_duration
"""
_ATTACHMENTS = """
    agent_listing_delta auto_mode command_permissions compact_file_reference date date_change
    deferred_tools_delta deferred_tools_record diagnostics directory edited_text_file environment
    file goal_status hook_additional_context hook_non_blocking_error hook_success
    hook_system_message instructions mcp_instructions_delta model nested_memory plan_mode
    plan_mode_exit prompt_snapshot queued_command remote_session_change session_context
    silent_turn_reminder skill_listing task_reminder todo_reminder
"""

KNOWN = frozenset(
    (
        *_TYPES.split(),
        *(f"system/{name}" for name in _SYSTEM.split()),
        *(f"attachment/{name}" for name in _ATTACHMENTS.split()),
    )
)


def kind_of(record: Json) -> str:
    kind = text(record.get("type"))
    subtype = record.get("subtype") if kind == "system" else None
    subtype = subtype or mapping(record.get("attachment")).get("type")
    return f"{kind}/{text(subtype)}" if subtype else kind
