// The offline page's entry point.
import { SignalChooser } from "./signal_chooser.js";
import { Timeline } from "./timeline.js";

const data = JSON.parse(document.getElementById("data").textContent);
const chart = new Timeline(document.getElementById("timeline"));
const chooser = new SignalChooser(document.getElementById("signals"), (names) => chart.show(data, names));
chooser.showSignals(data.signals);
chart.show(data, chooser.names);
