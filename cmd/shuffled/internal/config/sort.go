package config

// Sorted reports whether each worker gets its records in the order of their keys.
func (e *Exchange) Sorted() bool { return e.Sort || e.SortBy != "" }

func (e *Exchange) checkSort() error {
	name, _ := firstGiven(given{"sort-by", e.SortBy != ""}, given{"sort", e.Sort})
	switch {
	case !e.Sorted():
	case e.Route != RouteKey:
		return blame(name, "--%s groups records by key, so it needs --key, or --route key for whole records", name)
	case e.Ack != "":
		return blame(name, "--%s does not go with --ack line: a worker gets no record until it has all, so none could be answered", name)
	}
	return nil
}
