// The script of a saved quiz.

import { mount } from "../view/web/mount.js";
import { Quiz } from "./quiz.js";

mount({ makeQuiz: (stepper) => new Quiz(stepper) });
