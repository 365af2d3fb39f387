// Package clone builds the shuffled command from the clone that this module is in.
package clone

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
)

const module = "github.com/shuffled/shuffled"

// Build writes the command to binary, and returns the root of the clone.
func Build(ctx context.Context, binary string) (root string, err error) {
	listed, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", module).Output()
	root = strings.TrimSuffix(string(listed), "\n")
	if err != nil || root == "" {
		return "", fmt.Errorf("cannot find the source of %s: run this from within its clone", module)
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-o", binary, "./cmd/shuffled")
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building shuffled: %w: %s", err, out)
	}
	return root, nil
}
