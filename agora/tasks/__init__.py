"""Small tasks for robots: teams in PettingZoo, and an arm and a drone in Gymnasium."""
