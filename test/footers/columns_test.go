package footers_test

import (
	"testing"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/test/table"
)

// Each group is a page long, and its IDs are a hundredth of it.
func TestWarmingAColumnLoadsOnlyItsChunks(t *testing.T) {
	t.Parallel()
	const groups, rows, chunkBytes = 12, 1000, 16 << 10
	dir := t.TempDir()
	table.Write(t, dir, table.Shape{Files: 1, Groups: groups, Rows: rows, NoteBytes: 1000})
	c := start(t, dir, 2)
	runWarm(t, c, "lake", "--footers-only")

	fetched := runWarm(t, c, "lake", "--columns", "id").FetchedBytes
	var file api.LocateResponse
	c.Router().Call("/v1/locate?path=lake/part-00000", nil, &file)
	holders := file.GetSections()[0].GetHolders()
	if fetched < groups*rows*8 || fetched > groups*2*chunkBytes || len(holders) != 1 || holders[0].GetBytes() != fetched {
		t.Errorf("%d bytes were fetched, and the holders are %v", fetched, holders)
	}
	if again := runWarm(t, c, "lake", "--columns", "id"); again.FetchedBytes != 0 {
		t.Errorf("a second run gave %+v", again)
	}
}
