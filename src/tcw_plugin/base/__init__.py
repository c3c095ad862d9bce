"""What every layer needs: errors, times, options, whole-or-nothing files and progress."""
