package scenario

import (
	"cmp"
	"fmt"
)

// RouteOf returns the route by which a layer writes, of which the producers are the 0th.
func (w *Workload) RouteOf(layer int) string {
	if layer == 0 || len(w.StageRoutes) == 0 {
		return w.Route
	}
	return w.StageRoutes[layer-1]
}

// LastRoute returns the route that leads to the consumers.
func (w *Workload) LastRoute() string { return w.RouteOf(len(w.Stages)) }

// Reshuffles reports whether a producer's records can reach one consumer by several ways, and so in any order.
func (w *Workload) Reshuffles() bool { return len(w.Stages) > 0 && w.Route != Forward }

func (w *Workload) checkStages() *flaw {
	for i, route := range w.StageRoutes {
		if f := oneOf(fmt.Sprint("stage-routes.", i), route, []string{Load, Key}); f != nil {
			return f
		}
	}
	return cmp.Or(
		must(len(w.Stages) == 0 || w.Route == Forward || w.Route == Load || w.Route == Key, "stages", "need route: forward, load or key"),
		must(len(w.StageRoutes) == 0 || w.Reshuffles() && len(w.StageRoutes) == len(w.Stages), "stage-routes", "needs a route for each stage, and route: load or key"),
		must(!w.Reshuffles() || !w.Has(DoJoin, DoLeave, DoRescale) && !w.Reroute && !w.Spread && w.Table == TableDefault, "stages",
			"need the same consumers throughout, the default table, and neither reroute nor spread"),
	)
}
