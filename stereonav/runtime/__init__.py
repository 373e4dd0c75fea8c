"""From goals to velocities: navigation, safety and recording."""
