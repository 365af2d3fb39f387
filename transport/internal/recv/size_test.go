package recv

import (
	"testing"
	"unsafe"
)

// A wide exchange has a million channels, and touches an inlet for each record.
func TestWhatAWideExchangeHasManyOfFitsCacheLines(t *testing.T) {
	var in inlet
	if size := unsafe.Sizeof(channel{}); size > 64 {
		t.Errorf("a channel takes %d bytes", size)
	}
	if hot := unsafe.Offsetof(in.pages); hot > 64 || unsafe.Sizeof(in)%64 != 0 {
		t.Errorf("an inlet takes %d bytes, and a record uses the first %d", unsafe.Sizeof(in), hot)
	}
}
