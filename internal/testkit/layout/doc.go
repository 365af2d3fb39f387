// Package layout holds no code. Its test keeps the module's imports pointing one
// way.
package layout
