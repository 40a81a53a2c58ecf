package stats

import (
	"github.com/lakecache/lakecache/internal/ledger"
	"github.com/lakecache/lakecache/lake"
)

// An account is the figures of one table or client.
type account struct {
	minutes
	// untaken rides here so that the ledger costs a read no look-up of its own.
	untaken ledger.Counts
}

func (a *account) add(one *lake.Figures) {
	a.at(one.Last).Add(*one)
	a.untaken.Count(&one.Tally)
}

// newAccounts returns accounts whose counts go to a book when they make way for others.
func newAccounts(book ledger.Book) *recent[account] {
	accounts := newRecent[account](namesKept)
	accounts.dropped = func(name string, a *account) { book.Add(name, a.untaken) }
	return accounts
}

// TakeSheet returns the counts of the reads since the last call.
func (r *Recorder) TakeSheet() ledger.Sheet {
	r.lockCurrent()
	defer r.mu.Unlock()
	sheet := ledger.NewSheet()
	sheet.Add(r.unlisted)
	clear(r.unlisted.Tables)
	clear(r.unlisted.Keys)
	take(sheet.Tables, r.tables)
	take(sheet.Keys, r.clients)
	return sheet
}

func take(book ledger.Book, accounts *recent[account]) {
	for name, a := range accounts.all {
		book.Add(name, a.untaken)
		a.untaken = ledger.Counts{}
	}
}
