// A mistyped token may be nearly the right one, so it must not stay in the address bar or the history.
history.replaceState(null, "", location.pathname);
