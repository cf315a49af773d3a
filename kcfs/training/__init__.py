"""The one trainer, and what it needs: recipes, optimisers, a schedule and a run folder."""
