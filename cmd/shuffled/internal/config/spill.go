package config

// Spills reports whether the sender keeps records on disk for workers that are behind. None
// is on a load route, which passes it by, or under sorting, which takes records as they come.
func (e *Exchange) Spills() bool { return e.Spill != "" && !e.ByLoad() && !e.Sorted() }

func (e *Exchange) checkSpill() error {
	switch {
	case e.SpillLimit == 0:
	case e.Spill == "":
		return blame("spill-limit", "--spill-limit needs --spill DIR")
	case e.Sorted():
		return blame("spill-limit", "--spill-limit does not go with sorting, which cannot wait for room: it needs all of a worker's records at once")
	}
	return nil
}
