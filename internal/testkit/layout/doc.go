// Package layout holds no code. Its tests keep the module's imports pointing one
// way, and the links in its docs pointing at something.
package layout
