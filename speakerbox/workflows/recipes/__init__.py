"""What the shell recipes rest on: finished steps, stages, scored systems and reports."""
