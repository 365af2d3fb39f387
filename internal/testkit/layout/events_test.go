package layout

// Producers, totals and unions use package align too.
func init() {
	for _, name := range []string{"send", "disk", "registry", "transport"} {
		stack[name] = append(stack[name], "align")
	}
	stack["transport"] = append(stack["transport"], "registry")
}
