"""The names that 0.9.1 had taken. Any other may be a user's, and then it wins over a built-in one."""

LAYERS = ("functions", "hidden_grid", "token_budget", "stuck_fix", "api_cost", "steer", "web", "tools", "device")
GATE_VERBS = ("propose", "approve", "deny", "status", "resolve", "reset")
LAYER_VERBS = ("functions", "look", "cost-approve", "cost-deny", "say", "edit", "task", "drive", "serve", "tools")
# The verbs that have a route under /api/, each with its required and its optional keys. They are named one by one,
# since a verb such as `tools --trust` must stay out of a browser's reach.
ROUTES = (
    ("say", ("text",), ("reopen",)),
    ("task", ("text",), ()),
    ("edit", ("id", "command"), ()),
    ("halt", (), ()),
    ("cost-approve", ("id",), ()),
    ("cost-deny", ("id",), ()),
)

# How an item of 0.9.1 shows which layer runs it.
OWNER_BY_KEY = (("function", "functions"), ("task", "steer"), ("tool", "tools"), ("on_device", "device"))
# Where a `view` hook finds the outputs that the model is about to see.
OUTPUTS_IN_VIEW = "tool_results"
# Keys of the status that mean nothing without a robot.
ROBOT_IN_STATUS = ("visited", "goal_reached")
