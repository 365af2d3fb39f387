package memory

// A Tail packs small things one after another into pages, so that a queue of them takes memory in
// proportion to their size. It belongs to the holder of its arena. The zero value is empty.
type Tail struct {
	page *Page
	fill int
}

// Add returns n bytes, whose capacity reaches to the end of their page. If it needs a new page,
// that has the given size, or n if that is more. The caller retains the page to keep them.
func (t *Tail) Add(a *Arena, n, size int) ([]byte, *Page) {
	if t.page == nil || len(t.page.Bytes())-t.fill < n {
		t.Drop()
		t.page = a.Must(max(n, size))
	}
	t.fill += n
	return t.page.Bytes()[t.fill-n : t.fill], t.page
}

// Drop lets go of the page, and frees what is unused of it.
func (t *Tail) Drop() {
	t.page.Keep(t.fill)
	*t = Tail{}
}

// Adjoin reports whether next lies right behind data in one page, if the capacity of both reaches
// to that page's end.
func Adjoin(data []byte, page *Page, next []byte, nextPage *Page) bool {
	return page == nextPage && cap(data)-len(data) == cap(next)
}
