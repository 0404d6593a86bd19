// Package thishost surveys the machine that sandcheck runs on.
package thishost
