"""Pictures, tables and pages that show what was measured and how well it classifies."""
