"""The names that 0.9.1 had taken. Any other may be a user's, and then it wins over a built-in one."""

LAYERS = ("functions", "hidden_grid", "token_budget", "stuck_fix", "api_cost", "steer", "web", "tools", "device")
GATE_VERBS = ("propose", "approve", "deny", "status", "resolve", "reset")
LAYER_VERBS = ("functions", "look", "cost-approve", "cost-deny", "say", "edit", "task", "drive", "serve", "tools")
