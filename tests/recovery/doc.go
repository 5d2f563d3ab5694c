// Package recovery tests the database on a real HBase that works against it:
// rows too large for a request, refused rows, wrong clocks and a stock TSD's writes.
package recovery
