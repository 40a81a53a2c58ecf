package plugin

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestWorkersAreListedUntilTheyFallSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d Desk
		d.checkIn("b:8080")
		d.checkIn("a:8080")
		time.Sleep(workerLife)
		if got := d.checkIn("a:8080"); !slices.Equal(got, []string{"a:8080", "b:8080"}) {
			t.Errorf("got %q, want both", got)
		}
		time.Sleep(time.Second)
		if got := d.checkIn(""); !slices.Equal(got, []string{"a:8080"}) {
			t.Errorf("got %q, want the one that checked in again", got)
		}
	})
}

func TestAFullDeskKeepsItsWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d Desk
		for i := range 2 * maxWorkers {
			d.checkIn(fmt.Sprint(i))
		}
		time.Sleep(workerLife)
		if got := d.checkIn("0"); len(got) != maxWorkers {
			t.Errorf("got %d workers, want %d", len(got), maxWorkers)
		}
		time.Sleep(time.Second)
		if got := d.checkIn(""); !slices.Equal(got, []string{"0"}) {
			t.Errorf("got %q, want the one that checked in again", got)
		}
	})
}
