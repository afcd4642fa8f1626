// The script of a saved stepper.

import { mount } from "./mount.js";

mount();
