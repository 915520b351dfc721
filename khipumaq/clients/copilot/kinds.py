"""The types of event that Copilot CLI writes to a session's file, as of 1.0.102."""

_BY_SUBJECT = {
    "assistant": "message reasoning turn_start turn_end fusion_phase_completed fusion_phase_failed",
    "external_tool": "requested",
    "hook": "start end",
    "human_response": "recorded",
    "mcp": "oauth_recovery_completed",
    "model": """
        message messages_snapshot model_call_started model_call_success response
        turn_started turn_ended
    """,
    "permission": """
        requested completed assentDetected carriedForward contextualAuthorization
        messageAuthorization messageAuthorizationDegraded messageAuthorizationRead
    """,
    "session": """
        start resume shutdown info warning error context_changed context_cleared truncation
        compaction_start compaction_complete task_complete completion_receipt handoff binary_asset
        model_change model_deselected mode_changed mode_notice_delivered auto_mode_resolved
        plan_changed autopilot_objective_changed permissions_changed permission_recovery
        usage_record usage_checkpoint session_limits_changed workspace_file_changed
        schedule_created schedule_cancelled schedule_rearmed canvas.recorded canvas.removed
        remote_steerable_changed request_body_compression_disabled fusion_change_checkpoint
        fusion_commit_started fusion_completed fusion_handoff fusion_resolved fusion_route_failed
    """,
    "skill": "invoked invoked_ref context_delivered context_delivered_ref",
    "subagent": "started configured selected deselected completed failed",
    "system": "message notification",
    "tool": "execution_start execution_complete user_requested",
    "tool_search": "activated",
    "user": "message",
}
KINDS = frozenset(
    ("abort", *(f"{of}.{name}" for of, names in _BY_SUBJECT.items() for name in names.split()))
)
