"""Required stages that both pipelines use, and the way from the resulting program to an assembly."""
