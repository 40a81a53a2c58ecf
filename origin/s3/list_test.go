package s3

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin"
	"github.com/lakecache/lakecache/origin/origintest"
)

// storeOf lists the keys in the order given, from those after start-after.
func storeOf(t *testing.T, keys []string) *Origin {
	o, _ := faultyStore(t, func(_ int64, w http.ResponseWriter, r *http.Request) {
		q := r.URL.Query()
		left := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return "root/"+key <= q.Get("start-after") })
		from, _ := strconv.Atoi(q.Get("continuation-token"))
		limit, _ := strconv.Atoi(q.Get("max-keys"))
		end := min(from+limit, len(left))
		fmt.Fprintf(w, "<ListBucketResult><IsTruncated>%t</IsTruncated><NextContinuationToken>%d</NextContinuationToken>", end < len(left), end)
		for _, key := range left[from:end] {
			fmt.Fprintf(w, "<Contents><Key>root/%s</Key><ETag>v</ETag></Contents>", key)
		}
		fmt.Fprint(w, "</ListBucketResult>")
	})
	return o
}

func listAll(t *testing.T, o *Origin, limit int) (keys []string, err error) {
	for q := (origin.Query{Limit: limit}); ; q.After = keys[len(keys)-1] {
		page, err := o.List(t.Context(), q)
		if keys = append(keys, origintest.Keys(page.Entries)...); err != nil || !page.Truncated {
			return keys, err
		}
	}
}

func numbered(n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprintf("k%04d", i))
	}
	return keys
}

func TestAStoreThatListsOutOfOrderGivesAllItsKeys(t *testing.T) {
	for n, limit := range map[int]int{2500: 1000, 40: 1} {
		want, shuffled := numbered(n), numbered(n)
		rand.New(rand.NewPCG(1, 2)).Shuffle(n, func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
		if got, err := listAll(t, storeOf(t, shuffled), limit); err != nil || !slices.Equal(got, want) {
			t.Errorf("pages of %d give %d of %d keys: %v", limit, len(got), n, err)
		}
		if got, err := storeOf(t, shuffled).ReadDir(t.Context(), ""); err != nil || !slices.Equal(origintest.Keys(got), want) {
			t.Errorf("ReadDir gives %d of %d keys: %v", len(got), n, err)
		}
	}
}

func TestDisorderAfterTheFirstPageFailsTheListingOnce(t *testing.T) {
	want, keys := numbered(2500), numbered(2500)
	slices.Reverse(keys[1500:])
	o := storeOf(t, keys)
	if got, err := listAll(t, o, 1000); !errors.Is(err, lake.ErrUnsupported) {
		t.Errorf("the first listing gives %d keys: %v", len(got), err)
	}
	if got, err := listAll(t, o, 1000); err != nil || !slices.Equal(got, want) {
		t.Errorf("the second gives %d keys: %v", len(got), err)
	}
}

func TestListGivesKeysThatNoPathCanName(t *testing.T) {
	want := []string{"t/./c", "t//dt=2/b", "t/dt=1/a"}
	if got, err := listAll(t, storeOf(t, want), 2); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q: %v", got, err)
	}
}
