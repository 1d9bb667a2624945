"""Campaigns: targets, the fuzzing loop and its schedule, jobs, the corpus, nights and clusters."""
