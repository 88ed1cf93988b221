"""What the stages share: the handoff inside a Pipeline, chains of stages, and saving."""
