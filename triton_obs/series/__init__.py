"""Every metric, label and alert name, once. Users' history depends on them: add, never rename."""
