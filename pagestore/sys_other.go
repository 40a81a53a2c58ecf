//go:build !linux

package pagestore

import "errors"

func (*folder) openBeneath(string) (directory, error) { return -1, errors.ErrUnsupported }

func preallocate(int, int64, int64) {}
