//go:build !race && !shuffled_checked

package checked

// Enabled reports whether this build runs the checks.
const Enabled = false
