"""What a checkpoint holds, how it is stored, and how older ones are migrated."""
